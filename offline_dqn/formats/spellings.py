"""The names under which flat logs keep each kind of array."""

import re

# Without case, punctuation or a plural's "s". The first that a log has is the one used.
_SPELLINGS = {
    "observations": "observation obs state frame image pixel screen s o ot",
    "next_observations": (
        "nextobservation nextobs obsnext observationnext nextstate statenext nextframe newobs "
        "newstate obs2 obstp1 otp1 sprime s2"
    ),
    "actions": "action act ac a at",
    "raw_rewards": "unclippedreward rawreward rewardraw originalreward",
    "rewards": "reward rew r rt clippedreward",
    "terminals": "terminal termination terminated terminate isterminal isterminated gameover term",
    "goes_on": "discount notdone nonterminal notterminal mask continue",
    "timeouts": (
        "timeout truncation truncated truncate trunc istruncated istimeout timelimit timedout "
        "timelimittruncated"
    ),
    "dones": "done isdone donesfloat episodeterminal episodeend endofepisode islast last end",
    "firsts": "isfirst first episodestart isinit",
    "episode_ids": (
        "episodeid episode episodeindex episodeidx episodenumber epid trajid trajectoryid "
        "trajectory trajidx"
    ),
    "emulator_ids": "envidx envindex workerid",
    "timesteps": "timestep step stepindex stepidx stepcount episodestep t",
    "episode_lengths": "episodelength eplength eplen trajlength length",
    "episode_stops": "doneidx doneindice",
    "episode_returns": "episodereturn episodescore epreturn",
    "lives": "live alelive",
    "cursor": "pos ptr cursor",
    "env": "game gamename env envid envname environment",
}
_ROLES = {
    spelling: (rank, role)
    for role, spellings in _SPELLINGS.items()
    for rank, spelling in enumerate(spellings.split())
}


def role_of(name: str) -> tuple[int, str] | None:
    """What an array of this name holds, after how common that spelling is."""
    bare = re.sub(r"[^a-z0-9]", "", name.lower())
    forms = (bare, bare.removesuffix("s"), bare.removesuffix("buf").removesuffix("s"))
    return next((_ROLES[form] for form in forms if form in _ROLES), None)
