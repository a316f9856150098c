"""Grow and prune decision trees with numba kernels. This is the only package that imports numba.

One grower serves C4.5, ID3, CART and the ensembles, and its pessimistic pruning follows Weka's J48. The entry point is
`builder.build_tree`, which presorts the fields, expands nodes, prunes the splits and assembles a `Tree`.

The modules share these terms:

- An *instance* is a training row, or a fraction of one, with a weight and a class.
- A *weight* is a fixed-point integer in which `UNIT_WEIGHT` is one row, unless it is said to be in rows.
- A *packed label* is `weight << CLASS_BITS | class_index` (see `weights`).
- A *rank* is the index of a value among the distinct values of its field, in ascending order.
- A *sorted column* holds one *entry*, `rank << RANK_SHIFT | instance_index`, per instance of a node (see `presort`).
- A *run* is a range of consecutive entries that have the same rank.
- *Split position* p lies between entries p - 1 and p of a sorted column.
- A *slot* numbers a branch of a split: 0 or 1 for a binary split, and the category code for a multiway split.
- A *split id* is an index into an array of split records.
- An instance is *known* for a field if its value of that field is not missing.
- A *total impurity* is an impurity multiplied by the weight in rows. Entropy is in bits.
"""
