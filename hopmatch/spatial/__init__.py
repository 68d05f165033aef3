"""The one matcher of things in space, on which surfaces, points, locating, recognition and pose are built.

| Step | Module | Job |
|---|---|---|
| Candidates | the task | A few possible partners for each item, each with a local frame |
| Propose | `propose` | Networks of candidates settle from several seeds, and each gives a first motion |
| Grow | `search` | Under each motion, nearby columns become the candidates. Settle, fit, and again |
| Motion | `motions`, `selection` | The simplest that explains the best answer |
| Verdict | `verdict` | Found, ambiguous, mirror image, or not beyond chance |

Everything is batched over B problems and H hypotheses, and nothing waits for the device until the answers are read.
"""
