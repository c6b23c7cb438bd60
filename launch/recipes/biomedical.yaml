# The paper's two biomedical corpora, to combine with another recipe.
dataset: [jnlpba, ncbi_disease]
