<!-- Where Spark fetches a store's connector: Maven Central alone, without the community repository that it adds by default. -->
<ivysettings>
  <settings defaultResolver="central"/>
  <resolvers>
    <ibiblio name="central" m2compatible="true"/>
  </resolvers>
</ivysettings>
