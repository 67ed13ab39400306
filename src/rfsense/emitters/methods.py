"""The registry of features and classifiers. The command's help is made from it, so it loads no NumPy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    """A way to measure records.

    Attributes:
        summary: What the command's help says of it; nothing for the paper's methods, which are listed together.
        extractor: The function or class that makes its transformer, as ``module:name`` within this package.
        integrals: The integrated bispectra that one of the paper's methods uses.
    """

    summary: str = ""
    extractor: str = "paper.pipelines:paper_features"
    integrals: tuple[str, ...] = ()

    @property
    def classifier(self) -> str:
        """The classifier that it has by default."""
        return "svm" if self.integrals else "drift"


_PAIRS = (("cib", "aib"), ("cib", "rib"), ("rib", "aib"))
METHODS = {
    "hardware": Method("the default; it recognises CSI", "features.estimators:HardwareFeatures"),
    "csi": Method("Wi-Fi channel estimates", "features.csi:CsiFeatures"),
    "given": Method("rows are your own features", "features.estimators:each_record"),
    **{"-".join(pair) + fusion: Method(integrals=pair) for fusion in ("", "-sum") for pair in _PAIRS},
    **{name: Method(integrals=(name,)) for name in ("aib", "rib", "cib", "sib")},
}
PAPER_METHODS = tuple(name for name, method in METHODS.items() if method.integrals)
CLASSIFIERS = {
    "drift": "the default",
    "knn": "ten nearest neighbours",
    "naive-bayes": "Gaussian",
    "svm": "the default for the paper's methods",
}

METHOD_HELP = "{}, or the paper's {}.".format(
    ", ".join(f"{name} ({method.summary})" for name, method in METHODS.items() if method.summary),
    ", ".join(PAPER_METHODS),
)
CLASSIFIER_HELP = ", ".join(f"{name} ({summary})" for name, summary in CLASSIFIERS.items()) + "."
