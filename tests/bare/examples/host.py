"""Runs the module built from module.rs in Wasmtime, giving it a clock and nothing else."""

import sys

from wasmtime import Func, FuncType, Instance, Module, Store, ValType

store = Store()
module = Module.from_file(store.engine, sys.argv[1])
now = 0


def rest_until(at):
    global now
    now = max(now, at)


host = {
    "now_nanos": Func(store, FuncType([], [ValType.i64()]), lambda: now),
    "rest_until_nanos": Func(store, FuncType([ValType.i64()], []), rest_until),
}
imports = [wanted.name for wanted in module.imports]
assert sorted(imports) == sorted(host), imports

attempts = Instance(store, module, [host[name] for name in imports]).exports(store)["fanlane_run"](store)
assert attempts == 8, attempts
print(f"ok: the module ran for {now / 1e9:.1f} s of the host's time, importing only {imports}")
