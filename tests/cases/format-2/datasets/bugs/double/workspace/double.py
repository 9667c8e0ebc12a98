def double(number):
    return number
