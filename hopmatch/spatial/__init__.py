"""The one matcher of things in space, on which surfaces, points, locating, recognition and pose are built.

| Step | Modules | Job |
|---|---|---|
| Problem | `items`, `problem`, `listed` | Two padded batches of places, and what makes a pair's cost |
| Candidates | the task, `neighbourhoods`, `putative`, `priors` | A few partners for each item, with local frames |
| Propose | `propose` | Networks of candidates settle from several seeds, and each gives a first motion |
| Grow | `growth`, `fitting`, `motions` | Nearby columns become the candidates. Settle, fit, and again |
| Verdict | `evidence`, `verdict` | Found, ambiguous, mirror image, or not beyond chance |
| Outcome | `selection`, `outcome`, `match` | The simplest motion that explains the answer, and what users get |

`search` runs the middle three. They are batched over B problems and H hypotheses, and nothing waits for the device
until the answers are read.
"""
