"""The trained models, each as an export's card and networks. Unlike the code, they are not sent to Ray's workers."""
