from hopmatch_kernels.backends import on_host

anneal = on_host("hopmatch_kernels.swaps", "anneal")
