"""From features to a name: the classifier, the test for strangers, and the checks on the labels."""
