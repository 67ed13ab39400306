"""Monte Carlo work in seeded chunks, and the models and samplers that need fewer draws."""
