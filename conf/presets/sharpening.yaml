kind: sharpening
description: Overconfidence that AUROC and accuracy cannot see
