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
