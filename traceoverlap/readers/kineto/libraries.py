"""Whether a Python file in a PyTorch trace is a library's.

The profiler cuts the folders of Python's search path off each file, so the trace does not say where it was installed.
A library is known by its name, or because this machine has the same file installed.
"""

import re
import sys
from functools import lru_cache
from pathlib import PurePosixPath

from traceoverlap.readers.frames import SINGLE_FILE_LIBRARIES, is_library_file
from traceoverlap.readers.installed import is_a_dependency_here

_PACKAGES = re.compile(
    r"""torch\w* | functorch | triton | numpy | scipy | pandas | sklearn | PIL | cv2 | h5py | pyarrow | yaml
    | transformers | diffusers | accelerate | safetensors | huggingface_hub | peft | trl | timm
    | (pytorch_)?lightning\w* | ignite | composer | fairscale | deepspeed | apex | transformer_engine | flash_?\w+
    | xformers | bitsandbytes | einops | kornia | albumentations | webdataset | monai | mm(cv|engine) | ray | hydra
    | omegaconf | tqdm | rich
    | click | typer | fire | absl | wandb | mlflow | tensorboard\w* | nvtx | nvidia | cuda | cupy\w* | numba
    | IPython | ipykernel\w* | tornado | traitlets | zmq | debugpy | _?pytest | pluggy
    | vllm\w* | sglang | sgl_kernel | flashinfer | tensorrt\w* | keras\w* | tf_keras | tensorflow | jax | jaxlib | flax
    | optax | megatron | nemo | liger_kernel | deep_gemm | cutlass | unsloth\w* | sentence_transformers | ultralytics
    | detectron2 | mm(det|seg) | fairseq | speechbrain | open_clip | dgl | librosa | skimage | matplotlib | polars
    | onnx\w* | gym(nasium)? | stable_baselines3 | tensordict | pydantic\w* | fastapi | starlette | uvicorn | anyio
    | fsspec | requests | urllib3 | jinja2 | sympy | networkx | loguru | psutil | packaging""",
    re.VERBOSE,
)
# Projects often have a folder with the name of one of these libraries, so only the libraries' own modules count.
_LIBRARY_MODULES = re.compile(
    r"""datasets/(arrow_\w+|iterable_dataset|dataset_dict|table|fingerprint|formatting|features|packaged_modules
        | utils/(py_utils|file_utils|logging|tqdm))(\.py$|/)
    | tokenizers/(implementations|models|normalizers|processors|decoders)/""",
    re.VERBOSE,
)
# The rest of the standard library is single files, so a folder such as code/ or types/ is the user's.
_STANDARD_PACKAGES = re.compile(
    r"""asyncio | collections | compression | concurrent | ctypes | dbm | distutils | email | encodings | html | http
    | importlib | json | logging | multiprocessing | pathlib | re | sqlite3 | string | sysconfig | tomllib | unittest
    | urllib | xml(rpc)? | zipfile | zoneinfo""",
    re.VERBOSE,
)


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    """Whether a file is a well-known library's, or that of one which is installed here as well."""
    path = file.replace("\\", "/")
    first, is_in_a_folder, _ = path.partition("/")
    if is_in_a_folder:
        is_known = bool(
            _PACKAGES.fullmatch(first) or _STANDARD_PACKAGES.fullmatch(first) or _LIBRARY_MODULES.match(path)
        )
    else:
        is_known = first.removesuffix(".py") in sys.stdlib_module_names or first in SINGLE_FILE_LIBRARIES
    is_scrubbed = first == "."
    return is_known or is_library_file(file) or (not is_scrubbed and is_a_dependency_here(PurePosixPath(path)))
