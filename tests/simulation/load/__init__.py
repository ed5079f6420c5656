"""The agents, the model and the people of a simulation."""
