"""The recipes have not run on a GPU. They say so, and those for numba are right on its simulator."""

import os
import subprocess
import sys

import pytest
from places import ROOT

from traceoverlap.diagnose.recipes import RECIPES, recipe


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_short_whole_and_says_that_it_was_not_run(name):
    for framework in RECIPES[name]:
        code = recipe(name, framework)
        assert "has not been run on a GPU" in code.splitlines()[0]
        assert len(code.splitlines()) <= 18 and max(map(len, code.splitlines())) <= 100
        if framework == "cuda":
            assert code.count("{") == code.count("}")
        else:
            compile(code, name, "exec")


def test_numbas_recipes_give_the_plain_codes_results_on_the_simulator():
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, ROOT / "benchmarks" / "recipes.py", "numba"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.count(": equal") == 3
