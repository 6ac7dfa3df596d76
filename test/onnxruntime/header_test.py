"""Checks ort_api.h against the real header, in the conda-forge package that $ONNXRUNTIME names."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OURS = (ROOT / "src/compat/onnxruntime/ort_api.h").read_text()
STRUCTURES = r"^struct (Ort\w+) \{(.*?)^\}"
CONSTANTS = r"(?<=[ {,] )((?:ORT|ONNX)_\w+|Ort(?:Hardware|Device|MemType)\w+) = "


def compiler_errors(ours):
    """Our structures and constants are renamed, so that both headers fit in one file."""
    checks = [f"Our{name} == (int){name}" for name in re.findall(CONSTANTS, ours)]
    for name, body in re.findall(STRUCTURES, ours, re.MULTILINE | re.DOTALL):
        for member in re.findall(r"\(\*(\w+)\)", body) + re.findall(r"^    \w+ (\w+);", body, re.M):
            checks.append(f"offsetof(struct Our{name}, {member}) == offsetof({name}, {member})")
            checks.append(f"SAME(((struct Our{name} *)0)->{member}, (({name} *)0)->{member})")
        if "ort_version_supported" in body:
            checks.append(f"sizeof(struct Our{name}) == sizeof({name})")
    checks.append("NBL_ORT_API_VERSION == ORT_API_VERSION")
    checks.append("SAME(&CreateEpFactories, (CreateEpApiFactoriesFn)0)")
    checks.append("SAME(&ReleaseEpFactory, (ReleaseEpApiFactoryFn)0)")
    renamed = re.sub(
        CONSTANTS, r"Our\1 = ", re.sub(r"^struct Ort", "struct OurOrt", ours, flags=re.M)
    )
    source = "\n".join(
        ["#include <onnxruntime_c_api.h>", renamed]
        + ["#define SAME(a, b) __builtin_types_compatible_p(__typeof__(a), __typeof__(b))"]
        + [f'_Static_assert({check}, "{check}");' for check in checks]
    )
    real = Path(os.environ["ONNXRUNTIME"], "include/onnxruntime/core/session")
    command = ["cc", "-fsyntax-only", "-xc", "-", f"-I{real}", f"-I{ROOT}/include", f"-I{ROOT}/src"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def test_declarations_match():
    assert compiler_errors(OURS) == ""


@pytest.mark.parametrize(
    "right, wrong, named",
    [
        ("AT(378,", "AT(379,", "GetTensorData"),
        ("(*GetTensorData)(const OrtValue *", "(*GetTensorData)(OrtValue *", "GetTensorData"),
        ("ORT_FAIL = 1", "ORT_FAIL = 3", "ORT_FAIL"),
        ("FLOAT16 = 10", "FLOAT16 = 11", "FLOAT16"),
        ("unused[10]", "unused[9]", "sizeof"),
        ("bool drop_", "int drop_", "drop_constant_initializers"),
    ],
)
def test_a_wrong_declaration_is_found(right, wrong, named):
    assert re.search(f"assertion failed.*{named}", compiler_errors(OURS.replace(right, wrong)))
