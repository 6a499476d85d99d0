"""What is assumed of a GPU's link where the trace does not show it."""

import pytest
from kineto import training

import traceoverlap
from traceoverlap.replay.hardware import assumed_device


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("NVIDIA RTX 2000 Ada Generation", 12.5),
        ("NVIDIA RTX 6000 Ada Generation", 24.5),
        ("NVIDIA RTX PRO 2000 Blackwell", 27.0),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 54.5),
        ("NVIDIA RTX A1000", 12.5),
        ("NVIDIA RTX A4000", 24.5),
        ("Tesla T4", 12.2),
    ],
)
def test_a_card_with_eight_lanes_has_half_the_rate_and_a_known_card_a_narrow_range(name, rate):
    pinned = assumed_device(name).rate[0]
    assert (pinned.value, pinned.low, pinned.high) == pytest.approx((rate, rate / 2, 1.07 * rate))


@pytest.mark.parametrize(("capability", "rate"), [(70, 12.2), (80, 24.5), (89, 24.5), (90, 54.5), (120, 54.5)])
def test_an_unknown_name_gets_the_link_of_its_generation(capability, rate):
    assert assumed_device("NVIDIA Graphics Device", compute_capability=capability).rate[0].value == rate


@pytest.mark.parametrize("facts", [{}, {"computeMajor": 9, "computeMinor": 0}], ids=["none", "capability"])
@pytest.mark.parametrize("true_rate", [24.5, 54.5, 330.0])
def test_the_range_for_an_unknown_gpu_holds_the_time_with_any_link_that_it_may_have(tmp_path, facts, true_rate):
    trace = training()
    trace.header["deviceProperties"] = [{"id": 0, "name": "NVIDIA Graphics Device", **facts}]
    path = trace.write(tmp_path / "trace.json")
    low_ns, high_ns = traceoverlap.analyze(path).whatif("pin").predicted_range_ns
    assert low_ns <= traceoverlap.analyze(path, pinned_rate=true_rate).whatif("pin").predicted_ns <= high_ns
