"""`inerd predict`: reading documents, tagging them on all ranks and writing the results."""
