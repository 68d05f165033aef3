from hopmatch_kernels.backends import on_host

solve = on_host("hopmatch_kernels.assignment", "solve")
