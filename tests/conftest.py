import lzma

import pytest
from places import SHARED


@pytest.fixture(scope="session")
def shared_trace(tmp_path_factory):
    """Unpack a reference trace, such as "lab/clean"; skip the test where the reference traces are absent."""
    folder = tmp_path_factory.mktemp("reference")

    def unpack(name):
        packed = SHARED / f"{name}.sqlite.xz"
        if not packed.exists():
            pytest.skip("the reference traces are not beside this checkout")
        path = folder / f"{name.replace('/', '-')}.sqlite"
        if not path.exists():
            path.write_bytes(lzma.decompress(packed.read_bytes()))
        return path

    return unpack


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRACEOVERLAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TRACEOVERLAP_CACHE_GB", raising=False)
        yield
