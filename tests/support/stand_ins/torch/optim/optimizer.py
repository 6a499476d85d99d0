"""An optimizer that only calls its hooks."""

_hooks = []


def register_optimizer_step_pre_hook(hook):
    _hooks.append(hook)


class Optimizer:
    def step(self):
        for hook in _hooks:
            hook(self, (), {})
