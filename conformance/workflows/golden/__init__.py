"""Golden files: cases with expected outputs that a runtime has confirmed."""
