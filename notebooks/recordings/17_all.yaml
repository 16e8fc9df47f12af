dtype: int8
