import pytest


@pytest.fixture(scope="module")
def browser(need):
    from benchmarks.browser import chromium

    need("chromium")
    with chromium() as launched:
        yield launched
