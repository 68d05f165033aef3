from hopmatch_kernels.backends import on_host

anneal = on_host("hopmatch_kernels.ejections", "anneal")
survey = on_host("hopmatch_kernels.ejections", "survey")
