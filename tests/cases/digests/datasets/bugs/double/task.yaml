category: maths
language: python
