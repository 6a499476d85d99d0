"""Makes worker processes die or hang on certain files, as they do when memory runs out or a file system stalls."""

HOOK = """
import os, sys, time

def hook(event, arguments):
    path = str(arguments[0]) if event == "open" else ""
    if path.endswith(".sqlite"):
        name, marker = os.path.basename(path), path + ".seen"
        if name.startswith("deadly") or (name.startswith("once") and not os.path.exists(marker)):
            open(marker, "a").close()
            os._exit(9)
        if name.startswith("stuck"):
            with open(marker + ".part", "w") as file:
                file.write(str(os.getpid()))
            os.replace(marker + ".part", marker)
            time.sleep(600)

sys.addaudithook(hook)
"""


def hook_folder(tmp_path_factory):
    """A Python that has this folder on its path dies at deadly*.sqlite, once at once*.sqlite, and hangs at stuck*."""
    folder = tmp_path_factory.mktemp("hook")
    (folder / "sitecustomize.py").write_text(HOOK)
    return folder
