# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.vm.accel import KVM_DEVICE, accelerators, remember_kvm_failure

__all__ = ["KVM_DEVICE", "accelerators", "remember_kvm_failure"]
