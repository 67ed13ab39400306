"""The method of Oppong et al. (2022): integrated bispectra, fused by canonical correlation analysis."""
