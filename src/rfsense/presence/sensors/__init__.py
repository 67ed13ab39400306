"""Front ends: from what each kind of sensor records to range cells."""
