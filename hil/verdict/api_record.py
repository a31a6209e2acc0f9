"""Records a run's API beside a profile, for later runs to be held to."""

from hil.api.changes import ApiChange, api_changes
from hil.api.snapshot import Api, load_api
from hil.config.profile_editor import ProfileEditor
from hil.report.results import write_atomically


def record_api(api: Api, editor: ProfileEditor) -> tuple[str, list[ApiChange]]:
    """The file's name, and what changed in it. A file of that name that holds something else is refused."""
    guard = editor.profile.api
    name = guard.file or f"{editor.path.stem}.api.json"
    path = (editor.path.parent / name).resolve()
    earlier = load_api(path) if path.exists() else None
    api = api.completed_from(earlier) if earlier else api
    changes = api_changes(earlier, api, guard.varies) if earlier else []
    if changes or earlier is None:
        write_atomically(path, api.as_text())
    if guard.file is None:
        editor.set_api_file(name)
    return name, changes
