description: "The confidence-head study: three targets, three seeds, a small CNN"
