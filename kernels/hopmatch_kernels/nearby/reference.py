from hopmatch_kernels.backends import on_host

candidates = on_host("hopmatch_kernels.nearby", "candidates")
weigh = on_host("hopmatch_kernels.nearby", "weigh")
