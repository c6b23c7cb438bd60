"""Finding entities with a trained model: the decoder, `Tagger` and the logits processor."""
