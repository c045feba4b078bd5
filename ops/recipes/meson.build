sources += files('elementwise.cpp', 'layout.cpp', 'product.cpp', 'recipe.cpp', 'reduce.cpp')
