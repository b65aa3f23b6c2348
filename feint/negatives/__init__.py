"""Hard-negative captions: parsing, generation, selection and audit."""
