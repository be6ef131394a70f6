"""`python -m offline_dqn.verify`: check a dataset's hash, and replay it through the emulator."""

from offline_dqn.cli.app import run_command
from offline_dqn.formats.hints import ImportHints


class VerifySettings(ImportHints):
    dataset: str
    replay: bool


def _verify(settings: VerifySettings) -> None:
    from offline_dqn.data.loading import load_dataset
    from offline_dqn.storage.verification import verify

    dataset = load_dataset(settings.dataset, **settings.hints)
    if verify(dataset, settings.replay):
        replayed = "the emulator gave every frame, reward and ending"
    else:
        replayed = (
            f"not replayed ({'it has no emulator seeds' if settings.replay else 'replay=false'})"
        )
    print(f"{dataset}\nok: structure and content hash are intact; {replayed}")


if __name__ == "__main__":
    run_command("verify", VerifySettings, _verify)
