"""Using a trained model: exports, bulk prediction, and the HTTP server on Ray Serve."""
