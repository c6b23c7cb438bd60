# What `inerd evaluate --descriptions` says of MIT Restaurant's types. Model-written.
amenity: {means: "a feature, service or atmosphere, such as parking"}
cuisine: {means: "a style of cooking or kind of food, such as thai"}
dish: {means: "a particular food or drink on the menu"}
hours: {means: "the time or day when it is open"}
location: {means: "a place, street or distance, such as nearby"}
price: {means: "how cheap or expensive it is"}
rating: {means: "its quality or reviews, such as best or five stars"}
restaurant name: {means: "the name of a restaurant, cafe or chain"}
