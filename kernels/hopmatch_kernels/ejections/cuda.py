from hopmatch_kernels.ejections import reference

anneal = reference.anneal
survey = reference.survey
