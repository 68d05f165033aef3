from hopmatch_kernels.backends import on_host

sweep = on_host("hopmatch_kernels.shortlist", "sweep")
