"""The methods of Jiya, Oluwafemi and Ajisegiri (2025): AHPD and the trained classifiers of single frames."""
