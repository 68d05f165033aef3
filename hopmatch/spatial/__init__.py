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

| Word | Meaning |
|---|---|
| row, column | An item of the first set, and one of the second. There are n and m, each with D coordinates |
| neuron | A candidate pair of a row and a column. A row that takes none has the label NULL, or -1 |
| radius | The unit of length. Each set is centred, and scaled so that three quarters of it lie within 1 |
| room | The side of the square that an item has to itself, which gives the density of clutter around it |
| grain | The median room of the columns |
| doubt | The variance of a row's place, relative to that of the other rows |
| gain | The log likelihood ratio of a pair, inlier against clutter, in nats. A cost is minus a gain |
| toll | A constant that is added to a cost |
| output | A neuron's graded activation, from 0 to 1 |
| frame | The linear map from a row's surroundings to those of its column |
| anchor | A row around which frames are sought |
| side | The first set as it is, or mirrored |
| strain | How far a map is from a similarity, or a frame from the true map |
| tries | The number of tests, as in the number of false alarms: the hypotheses among which one was chosen |
"""
