"""Search code in plain language. `__init__.pyi` lists the public API; the subpackages are private.

Each name is imported when it is first used, so that a program which needs no model does not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
