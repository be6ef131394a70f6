"""`python -m offline_dqn.verify`: check a dataset's hash, and replay it through the emulator."""

from offline_dqn.cli.app import run_command
from offline_dqn.errors import UserError
from offline_dqn.files import sole_writer
from offline_dqn.formats.hints import ImportHints
from offline_dqn.settings import UserPath


class VerifySettings(ImportHints):
    dataset: str
    replay: bool
    keep_edits: UserPath | None


def _verify(settings: VerifySettings) -> None:
    from offline_dqn.data.loading import load_dataset
    from offline_dqn.storage.verification import keep_edits, verify

    dataset = load_dataset(settings.dataset, **settings.hints)
    if out := settings.keep_edits:
        with sole_writer(out):
            if out.exists():
                raise UserError(f"{out} already exists; keep_edits should name a new file")
            keep_edits(dataset, out)
        print(f"wrote {load_dataset(out)}")
        return
    if verify(dataset, settings.replay):
        replayed = "the emulator gave every frame, reward and ending"
    else:
        replayed = (
            f"not replayed ({'it has no emulator seeds' if settings.replay else 'replay=false'})"
        )
    print(f"{dataset}\nok: structure and content hash are intact; {replayed}")


if __name__ == "__main__":
    run_command("verify", VerifySettings, _verify)
