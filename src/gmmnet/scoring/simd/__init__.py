"""The compiled backend. `choice.simd` imports it, when a job is worth that.

backend                                     the entry point; `missing` takes the rows with missing cells
score_kernel, e_step_kernel                 the kernels for complete rows: class scores, and the E-step
label_kernel                                labels from float32 scores, where rounding cannot change them
scattered                                   the same two, where each row has its own missing cells
tiles, whitening, summing, conditioning     their inner loops
levels, low_rank                            the same, for categorical columns and for a few directions
packing, pieces                             what the kernels read, and which rows each thread takes
descent, trees                              the loops of a student, and of its boosted teacher
vectors, elementary, primitives             explicit SIMD in Numba
compiling, internals                        the one cache, and every private name of Numba's
"""
