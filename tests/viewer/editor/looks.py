"""What the editor's page shows."""

import io

import numpy as np
import pytest
from PIL import Image


def state(editor, name):
    return editor.page.evaluate(f"volseg.store.{name}")


def reddish(pixels):
    return (pixels[..., 0] - pixels[..., 2] > 70) & (pixels[..., 0] - pixels[..., 1] > 70)


def wait_for_red_surface(editor, least=0.2):
    editor.wait_for_surface()
    for _ in range(100):
        picture = editor.page.screenshot(clip=editor.page.locator("#surface .picture").bounding_box())
        if (
            least
            < reddish(np.asarray(Image.open(io.BytesIO(picture)).convert("RGB")).astype(int)).mean()
            < 0.8
        ):
            return
        editor.page.wait_for_timeout(200)
    pytest.fail("no surface appeared")
