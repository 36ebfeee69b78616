"""The Prelude from Python. A definition joins the module when it is first asked for, with those that it uses."""

from collections.abc import Sequence
from typing import Any

from relay.grammar.library import prelude
from relay.grammar.library.standard_library import add_static_tensor_arrays, static_name
from relay.ir import dtypes
from relay.ir.dims import Dim
from relay.ir.errors import RelayError, suggest_name
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Constructor, GlobalVar
from relay.ir.types import GlobalTypeVar, TensorType

# The attributes that older versions of TVM have for data types and constructors.
_ALIASES = {"l": "List", "optional": "Option", "tree": "Tree"} | {
    name.lower(): name for name in ("Cons", "Nil", "Some", "None", "Rose")
}


class Prelude:
    """Hands out the Prelude's definitions: `p.map`, `p.cons`, `p.get_var("tensor_array", "float32")`.

    From now on `mod` also finds them by name, as in `mod.get_type("List")`.
    """

    def __init__(self, mod: IRModule | None = None) -> None:
        self.mod = IRModule() if mod is None else mod
        self.mod.supply = _supply

    def __getattr__(self, name: str) -> Any:
        try:
            if not name.startswith("_") and name != "mod":
                return self._find_definition(_ALIASES.get(name, name))
        except RelayError as error:
            raise AttributeError(error.message) from None
        raise AttributeError(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_ALIASES, *(var.name_hint for var in prelude.load_library())]

    def get_name(self, canonical: str, dtype: str) -> str:
        """The name of the version of a tensor-array definition for `dtype`."""
        dtype = dtypes.canonical(dtype)
        return f"tensor_{dtype}_t" if canonical == "tensor_t" else f"{canonical}_{dtype}"

    def get_var(self, canonical: str, dtype: str) -> Any:
        """A tensor-array function, a constructor such as "tensor2", or the type "tensor_t"."""
        return self._find_definition(self.get_name(canonical, dtype))

    def get_global_var(self, canonical: str, dtype: str) -> GlobalVar:
        return self.get_var(canonical, dtype)

    def get_type(self, canonical: str, dtype: str) -> GlobalTypeVar:
        return self.get_var(canonical, dtype)

    def get_tensor_ctor(self, canonical: str, dtype: str) -> Constructor:
        return self.get_var(canonical, dtype)

    def get_ctor(self, ty_name: str, canonical: str, dtype: str) -> Constructor:
        return self.get_var(canonical, dtype)

    def get_name_static(self, canonical: str, dtype: str, shape: Sequence[Dim]) -> str:
        """The name of a definition that `StaticTensorArrayOps(self, dtype, shape).register()` adds."""
        return static_name(canonical, TensorType(shape, dtype))

    def get_global_var_static(self, canonical: str, dtype: str, shape: Sequence[Dim]) -> GlobalVar:
        return self.mod.get_global_var(self.get_name_static(canonical, dtype, shape))

    def get_type_static(self, canonical: str, dtype: str, shape: Sequence[Dim]) -> GlobalTypeVar:
        return self.mod.get_global_type_var(self.get_name_static(canonical, dtype, shape))

    def get_tensor_ctor_static(self, name: str, dtype: str, shape: Sequence[Dim]) -> Constructor:
        """The constructor "tensor_constructor" or "tensor_nil"."""
        for constructor in self.mod[self.get_type_static("tensor_t", dtype, shape)].constructors:
            if constructor.name_hint == self.get_name_static(name, dtype, shape):
                return constructor
        raise RelayError(f"a static tensor has no constructor {name}")

    def _find_definition(self, name: str) -> GlobalVar | Constructor | GlobalTypeVar:
        library = prelude.load_library_for(name)
        if name in library:
            return self.mod.get_global_var(name)
        if GlobalTypeVar(name) in library:
            return self.mod.get_global_type_var(name)
        constructor = prelude.find_constructor(name)
        if constructor is None:
            known = [var.name_hint for var in library]
            raise RelayError(f"the Prelude has nothing called {name}{suggest_name(name, known)}")
        self.mod.get_global_type_var(constructor.belong_to.name_hint)
        return constructor


class StaticTensorArrayOps:
    """Tensor arrays whose tensors all have one `shape`. `register()` adds their definitions to the Prelude's module."""

    def __init__(self, prelude: Prelude, dtype: str, shape: Sequence[Dim]) -> None:
        self.prelude, self.dtype, self.shape = prelude, dtype, shape

    def register(self, *shapes: object) -> None:
        add_static_tensor_arrays(self.prelude.mod, self.shape, self.dtype)

    # In TVM these add versions for given shapes of the indices and lengths. Those here take any.
    define_tensor_array_scatter = define_tensor_array_split = register

    def get_name(self, canonical: str) -> str:
        return self.prelude.get_name_static(canonical, self.dtype, self.shape)

    def get_global_var(self, canonical: str) -> GlobalVar:
        return self.prelude.get_global_var_static(canonical, self.dtype, self.shape)

    def get_type(self, canonical: str) -> GlobalTypeVar:
        return self.prelude.get_type_static(canonical, self.dtype, self.shape)

    def get_ctor(self, canonical: str) -> Constructor:
        return self.prelude.get_tensor_ctor_static(canonical, self.dtype, self.shape)


def _supply(module: IRModule, name: str) -> None:
    before = set(module)
    prelude.link(module, [name], [GlobalTypeVar(name)])
    if added := [var for var in module if var not in before]:
        # TVM's users read `mod[p.map].checked_type` at once, when their own functions may not yet be well typed.
        linked = {var: function for var, function in module.functions.items() if prelude.is_from_prelude(function)}
        typed = infer_module(IRModule(linked, module.type_definitions))
        module.update({var: typed[var] for var in added})
