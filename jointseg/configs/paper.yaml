# The paper's method, with a linear softmax layer as its classifier. The settings' own defaults are the paper's.
preset: paper
