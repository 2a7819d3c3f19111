"""`volseg edit` from start to end."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from volseg.errors import import_extra
from volseg.parallel import use_threads
from volseg.progress import Observer
from volseg.viewer.editor.review import Case, Review
from volseg.viewer.editor.session import Session
from volseg.viewer.opengl import has_display


def edit_files(
    image: Path,
    loading: AbstractContextManager[Observer],
    on_ready: Callable[[dict[str, Any], Observer], None],
    port: int,
    browser: bool,
    threads: int | None,
    cases: Sequence[Case] = (),
    **options: Any,
) -> Session:
    """Open a session within `loading`, and serve it until interrupted. `options` are `Session.open`'s.

    A batch's `cases`, if given, are opened in turn instead. `on_ready` gets the page's address and the
    names of the files. The last session is returned.
    """
    for module in ("trame", "trame_vtk"):
        import_extra(module, "editor")
    from volseg.viewer.editor.server import EditorServer

    with loading as observer:
        review = Review.of(cases) if cases else Review(Session.open(image, **options))
    files = {name: path and str(path) for name, path in vars(review.session.outputs).items()}
    with closing(review), use_threads(threads):
        server = EditorServer(review)
        server.run(port, lambda url: on_ready({"url": url, **files}, observer), browser and has_display())
    return review.session
