"""A seeded model test: Pennon and pylance take turns at datasets, and a model follows.

| Module | Job |
| --- | --- |
| `table` | The model: what a table should hold |
| `world` | The datasets and tags of one run, and both tools' handles on them |
| `step` | What a step is, and how one is drawn |
| `our_steps`, `their_steps`, `references`, `restores` | The steps |
| `interruption`, `storage` | Holding a writer at a storage call |
| `lookups` | Generated filters, and the ballast that makes an index worth searching |
| `verify` | Comparing what both tools read with the model |
| `scenario` | Drawing, playing and shrinking a list of steps |
| `sweep` | Holding each command at every call in turn |

To add a step, subclass `Step` and give it a weight in `scenario`.
"""
