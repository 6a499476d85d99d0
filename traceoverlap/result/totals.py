"""A result's figures over all of its GPUs and causes, for setting one run beside another."""

from collections.abc import Iterable

from traceoverlap.result.types import Device, Figures


def lost_ns(result: Figures) -> int:
    """What the program loses. The profiler's cost is no part of that."""
    return sum(finding.lost_ns for finding in result.own_findings)


def overlappable_ns(device: Device) -> int:
    """The most overlap that a GPU's recorded busy times allow."""
    return min(device.kernel_busy_ns, device.copy_busy_ns)


def overlap_share(result: Figures) -> float | None:
    """None if no GPU has both kernels and copies."""
    most_ns = sum(map(overlappable_ns, result.devices))
    return sum(device.overlap_ns for device in result.devices) / most_ns if most_ns else None


def communication_ns(result: Figures) -> int:
    """The time in NCCL kernels, on the GPU that has the most."""
    return max(device.communication_ns for device in result.devices)


def busiest(devices: Iterable[Device]) -> Device:
    """The GPU with the most kernel time, which the verdict and the notes speak of."""
    return max(devices, key=lambda device: (device.kernel_busy_ns, device.copy_busy_ns))
