import numba
from numba.core import event

from verified_bounds.arithmetic.compiled.compiling import NOTICE, CompileNotice


def compile_in(module):
    def function():
        return 1

    function.__module__ = module
    numba.njit(function)()


def test_the_notice_comes_once_and_only_for_our_own_kernels(capsys):
    with event.install_listener("numba:compile", CompileNotice()):
        compile_in("math")
        assert capsys.readouterr().err == ""
    compile_in("verified_bounds.errors")  # the package's own listener has now spoken too
    capsys.readouterr()
    with event.install_listener("numba:compile", CompileNotice()):
        compile_in("verified_bounds.errors")
        compile_in("verified_bounds.errors")
    assert capsys.readouterr() == ("", NOTICE + "\n")
